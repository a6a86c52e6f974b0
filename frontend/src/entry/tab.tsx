/** The tab's entry point: TensorBoard imports this module and calls `render`. */
export function render(): void {
  document.title = "Step Time";
}
