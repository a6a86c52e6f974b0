const PATHS = {
  chevron: "M6 3.5 10.5 8 6 12.5",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  close: "m4 4 8 8m0-8-8 8",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  fault: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.01",
  info: "M8 1.75a6.25 6.25 0 1 0 .01 0zM8 7.5V11M8 5v.01",
  fine: "M8 1.75a6.25 6.25 0 1 0 .01 0zM5.2 8.2l2 2 3.6-4",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
};

export function Icon({ name }: { name: keyof typeof PATHS }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

interface IconButtonProps {
  icon: keyof typeof PATHS;
  label: string;
  disabled?: boolean;
  onClick(): void;
}

export function IconButton({ icon, label, ...rest }: IconButtonProps) {
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
