import { api, dataOf, type Schema } from "../api/client";

type Kind = Schema["ObjectKind"];

const PATH = "/api/objects/{kind}/{name}";

export function readObject(kind: Kind, name: string): Promise<Schema["Current"]> {
  return dataOf(api.GET(PATH, { params: { path: { kind, name } } }));
}

/** Gives the new version. `base` is the one that the edit began from, or 0 for a new object. */
export function saveObject(kind: Kind, name: string, text: string, base = 0): Promise<number> {
  return dataOf(api.PUT(PATH, { params: { path: { kind, name } }, body: { text, base_version: base } }));
}

export async function changeObject(kind: Kind, name: string, change: (text: string) => string): Promise<void> {
  const { text, version } = await readObject(kind, name);
  await saveObject(kind, name, change(text), version);
}

export async function deleteObject(kind: Kind, name: string): Promise<void> {
  await api.DELETE(PATH, { params: { path: { kind, name } } });
}
