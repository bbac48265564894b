// Light or dark: the system's choice, until the switch is used.

const KEY = "gateway-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

// A browser may refuse storage. The choice then lasts as long as the page.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function restoreTheme() {
  const theme = withStorage((storage) => storage.getItem(KEY));
  if (theme) root.dataset.theme = theme;
}

export function switchTheme() {
  const usual = system.matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? usual) === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  // Switching back to what the system has means following the system again.
  withStorage((storage) =>
    theme === usual ? storage.removeItem(KEY) : storage.setItem(KEY, theme),
  );
}
