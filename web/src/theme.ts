import { createTheme, type CSSVariablesResolver } from "@mantine/core";

import { t } from "./i18n";

const CHINESE = '"PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC"';
const compact = { defaultProps: { size: "xs" } };
const closable = { closeButtonProps: { "aria-label": t("Close") } };

export const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: 8,
  defaultRadius: 6,
  fontFamily: `Inter, system-ui, -apple-system, "Segoe UI", Roboto, ${CHINESE}, sans-serif`,
  fontFamilyMonospace: `ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", ${CHINESE}, monospace`,
  fontSizes: { xs: "12.5px", sm: "13px", md: "13.5px", lg: "16px", xl: "20px" },
  headings: { fontWeight: "600", sizes: { h1: { fontSize: "16px" }, h2: { fontSize: "13.5px" } } },
  components: {
    Autocomplete: compact,
    Button: compact,
    Checkbox: compact,
    Input: compact,
    InputWrapper: compact,
    MultiSelect: compact,
    NativeSelect: compact,
    NumberInput: { defaultProps: { size: "xs", hideControls: true, allowDecimal: false, allowNegative: false } },
    PasswordInput: compact,
    SegmentedControl: compact,
    Select: compact,
    TextInput: compact,
    Textarea: compact,
    Drawer: { defaultProps: { position: "right", ...closable } },
    Modal: { defaultProps: { ...closable, transitionProps: { duration: 0 } } },
    Notification: { defaultProps: { withBorder: true, ...closable } },
    Menu: { defaultProps: { shadow: "md", position: "bottom-end", withInitialFocusPlaceholder: false } },
    Table: { defaultProps: { verticalSpacing: 7, highlightOnHover: true } },
    Tooltip: { defaultProps: { openDelay: 200, fz: "xs" } },
  },
});

// Mantine's own dimmed and error colours are too faint for small text.
export const variables: CSSVariablesResolver = () => ({
  variables: {},
  light: {
    "--mantine-color-dimmed": "#5c6470",
    "--mantine-color-error": "#c92a2a",
    "--mantine-color-text": "#1c2128",
    "--line": "#e4e7eb",
    "--raised": "#f7f8fa",
    "--chosen": "#e7ecff",
  },
  dark: {
    "--mantine-color-dimmed": "#a3a9b3",
    "--mantine-color-error": "#ff8787",
    "--mantine-color-anchor": "#91a7ff",
    "--line": "#393b40",
    "--raised": "#1e1f22",
    "--chosen": "#2e3554",
  },
});
