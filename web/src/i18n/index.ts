import { chinese } from "./chinese";

export type Phrase = keyof typeof chinese;

export const locale = (localStorage.getItem("language") ?? navigator.language).startsWith("zh") ? "zh-CN" : "en";

/** The phrase in the user's language, with a value for each `{0}`, `{1}` and so on. */
export function t(phrase: Phrase, ...values: (string | number)[]): string {
  const own: string = locale === "en" ? phrase : chinese[phrase];
  return own.replace(/\{(\d)\}/g, (_, at: string) => values[Number(at)]?.toLocaleString(locale) ?? "");
}

export function switchLanguage(): void {
  localStorage.setItem("language", locale === "en" ? "zh" : "en");
  location.reload();
}
