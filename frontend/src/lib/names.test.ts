import { expect, test } from "vitest";
import { fitted, laneName } from "./names";

test.each([
  ["/job:localhost/replica:0/task:0/device:CPU:0", "CPU:0"],
  ["/job:worker/replica:0/task:1/device:GPU:0", "worker 1 · GPU:0"],
  ["/device:GPU:0", "GPU:0"],
  ["tf_Compute/-3897634091451234", "tf_Compute …1234"],
  ["encoder/block_1", "encoder/block_1"],
])("the lane %s is labelled %s", (name, label) => {
  expect(laneName(name)).toBe(label);
});

test.each([
  [40, "encoder/dense/MatMul"],
  [15, "…/dense/MatMul"],
  [9, "…/MatMul"],
  [5, "MatM…"],
  [3, ""],
])("in %i letters an op reads %s", (letters, text) => {
  expect(fitted("encoder/dense/MatMul", letters, true)).toBe(text);
});
