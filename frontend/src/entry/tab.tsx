/** The tab's entry point: TensorBoard imports this module and calls `render`. */

import { routes } from "../data/routes";
import { joinTensorBoard } from "../state/host";
import { App } from "../views/App";
import { mount } from "./mount";

export function render(): void {
  joinTensorBoard();
  mount(<App source={routes} />);
}
