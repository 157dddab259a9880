import { createContext, use } from "react";

import type { Schema } from "../api/client";
import { t } from "../i18n";

export const SignedIn = createContext<Schema["User"] | null>(null);

export const ROLES: Record<Schema["Role"], string> = {
  viewer: t("Viewer"),
  editor: t("Editor"),
  administrator: t("Administrator"),
};

export function useUser(): Schema["User"] & { canEdit: boolean; isAdministrator: boolean } {
  const user = use(SignedIn)!;
  return { ...user, canEdit: user.role !== "viewer", isAdministrator: user.role === "administrator" };
}
