/** Long names, shortened to the part that tells them apart. */

/** A device or thread without the parts that are the same for all, or that nobody reads. */
export function laneName(name: string): string {
  return name
    .replace(/\/job:localhost\/replica:0\/task:0\/(device:)?/, "")
    .replace(/\/job:([^/]+)\/replica:0\/task:(\d+)\/(device:)?/, "$1 $2 · ")
    .replace(/\/device:(?=[A-Z]+:)/, "")
    .replace(/\/-?\d{6,}(\d{4})$/, " …$1");
}

/** `name` in at most `letters`. An op's name says most at its end. */
export function fitted(name: string, letters: number, keepEnd: boolean): string {
  if (name.length <= letters) return name;
  if (letters < 5) return "";
  if (!keepEnd) return `${name.slice(0, letters - 1)}…`;
  if (!name.includes("/")) return fitted(name, letters, false);
  const parts = name.split("/");
  let tail = parts.pop() ?? "";
  while (parts.length && parts[parts.length - 1].length + tail.length + 3 <= letters) {
    tail = `${parts.pop()}/${tail}`;
  }
  return tail.length + 2 <= letters ? `…/${tail}` : fitted(tail, letters, false);
}
