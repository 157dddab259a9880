import { type Document, isCollection, parseDocument } from "yaml";

export type Change = (text: string) => string;

function open(text: string): Document {
  return parseDocument(text, { stringKeys: true, merge: true });
}

export function readYaml<T>(text: string): Partial<T> {
  return (open(text).toJS() as Partial<T> | null) ?? {};
}

/** A change to a file that keeps its comments and layout. */
export function editing(edit: (document: Document) => void): Change {
  return (text) => {
    const document = open(text);
    edit(document);
    return document.toString({ lineWidth: 0, flowCollectionPadding: false });
  };
}

/** Sets keys of the map at `path`, and removes those whose value is `undefined`. A short list goes on one line. */
export function assign(document: Document, path: unknown[], values: object): void {
  for (const [key, value] of Object.entries(values)) {
    if (value !== undefined) document.setIn([...path, key], document.createNode(value, { flow: Array.isArray(value) }));
    else if (document.hasIn([...path, key])) document.deleteIn([...path, key]);
  }
}

/** Adds an entry to the list at `key`, or under `name` to the map there. */
export function append(document: Document, key: string, value: object, name?: string): void {
  const [all, entry] = [document.get(key), document.createNode(value, { flow: true })];
  if (!isCollection(all) || all.items.length === 0)
    document.set(key, document.createNode(name === undefined ? [] : {}));
  if (name === undefined) document.addIn([key], entry);
  else document.setIn([key, name], entry);
}
