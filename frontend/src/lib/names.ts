/** Names: searched, and shortened to the part that tells them apart. */

const plain = (text: string) => text.toLowerCase().replace(/[.[]/g, "/").replaceAll("]", "");

/** A test for `search`, as the server's: PyTorch's `encoder.layers[0]` is `encoder/layers/0`. */
export function containing(search: string): (text: string) => boolean {
  const needle = plain(search.trim());
  return (text) => plain(text).includes(needle);
}

/** A device or thread without the parts that are the same for all, or that nobody reads. */
export function laneName(name: string): string {
  return name
    .replace(/\/job:localhost\/replica:0\/task:0\/(device:)?/, "")
    .replace(/\/job:([^/]+)\/replica:0\/task:(\d+)\/(device:)?/, "$1 $2 · ")
    .replace(/\/device:(?=[A-Z]+:)/, "")
    .replace(/\/-?\d{6,}(\d{4})$/, " …$1");
}

/** Names longer than this lose the beginning that they share. */
const LONG = 40;

/** A function that drops the beginning that the long ones among `names` have in common. */
export function withoutSharedStart(names: string[]): (name: string) => string {
  const long = [...new Set(names.filter((name) => name.length > LONG))].sort();
  const [first, last] = [long[0], long[long.length - 1]];
  let same = 0;
  while (long.length > 1 && first[same] === last[same]) same++;
  const shared = first?.slice(0, same).replace(/[^/_ ]*$/, "") ?? "";
  return (name) => (shared && name.startsWith(shared) ? `…${name.slice(shared.length)}` : name);
}

/** `name` in at most `letters`. Its end stays, because that is where names differ. */
export function fitted(name: string, letters: number): string {
  if (name.length <= letters) return name;
  if (letters < 5) return "";
  const tail = name.slice(1 - letters);
  const boundary = tail.search(/[/ ]/);
  if (boundary >= 0) return `…${tail.slice(boundary)}`;
  const last = name.slice(name.lastIndexOf("/") + 1);
  if (last.length <= letters) return last;
  const head = Math.floor((letters - 1) / 2);
  return `${last.slice(0, head)}…${last.slice(head + 1 - letters)}`;
}
