// Light or dark: as the system is set, until the user chooses.

const KEY = "kiln-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export const isDark = (): boolean => (localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light")) === "dark";

export function applyTheme(): void {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
}

export function switchTheme(): void {
  if (isDark() === system.matches) localStorage.setItem(KEY, isDark() ? "light" : "dark");
  else localStorage.removeItem(KEY);
}

export function onSystemThemeChange(listener: () => void): void {
  system.addEventListener("change", listener);
}

/** One of the style sheet's, for a canvas. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

const LINE_COLOURS = 8;
export const lineColour = (line: number): string => colour(`line-${line % LINE_COLOURS}`);

/** The heat map's colours, from low to high. Their lightness runs one way, so they read without hue. */
export function ramp(): string[] {
  const stops = colour("ramp").match(/#\w{6}/g) ?? [];
  const channel = (stop: number, at: number) => parseInt(stops[stop]?.slice(at, at + 2) ?? "", 16);
  const SHADES = 64;
  return Array.from({ length: SHADES }, (_, shade) => {
    const position = (shade / (SHADES - 1)) * (stops.length - 1);
    const below = Math.min(Math.floor(position), stops.length - 2);
    const mixed = (at: number) =>
      channel(below, at) + (channel(below + 1, at) - channel(below, at)) * (position - below);
    return `rgb(${[1, 3, 5].map((at) => Math.round(mixed(at))).join(" ")})`;
  });
}
