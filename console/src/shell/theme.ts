type Theme = "light" | "dark" | "system";

export function applyTheme(chosen?: Theme) {
  if (chosen) localStorage.setItem("theme", chosen);
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}
