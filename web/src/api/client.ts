import createClient from "openapi-fetch";

import type { components, paths } from "./schema";

export type Schema = components["schemas"];

export class Refusal extends Error {
  constructor(readonly detail: Schema["Error"]) {
    super(detail.message);
  }
}

export function isRefusal(error: unknown, kind: Schema["ErrorKind"]): boolean {
  return error instanceof Refusal && error.detail.kind === kind;
}

/** What an error response says. A proxy's may not be JSON. */
export function refusalOf(status: number, body: string): Error {
  try {
    return new Refusal((JSON.parse(body) as { error: Schema["Error"] }).error);
  } catch {
    return new Error(`HTTP ${status}`);
  }
}

export const api = createClient<paths>();

api.use({
  async onResponse({ response }) {
    if (!response.ok) throw refusalOf(response.status, await response.text());
  },
});

export async function dataOf<T>(request: Promise<{ data?: T }>): Promise<T> {
  return (await request).data as T;
}

/** A path of the studio or the API, from parts that may hold any character. */
export function pathOf(...parts: (string | number)[]): string {
  return parts.map((part) => `/${encodeURIComponent(part)}`).join("");
}
