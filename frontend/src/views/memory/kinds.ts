/** The kinds of memory, from the bottom of a stack, with the theme's colour for each. */

const COLORS = {
  other: "unknown",
  parameters: "compute",
  optimizer: "evaluation",
  gradients: "communication",
  activations: "python",
  temporary: "waiting",
};

export const KINDS = Object.entries(COLORS).map(([name, part]) => ({
  name,
  color: `var(--${part})`,
}));
