import { isRefusal, type Schema } from "../api/client";
import type { DocumentKind } from "./kinds";
import { readObject, saveObject } from "./store";
import type { Change } from "./yaml";

const AUTOSAVE_MS = 1200;

interface State {
  text: string;
  savedText: string;
  /** Of `savedText`. */
  version: number;
  /** Why the last save failed. */
  error: Error | null;
}

/** An object being edited. Saves go one at a time, and no response ever replaces newer text. */
export class Draft {
  state: State;
  private readonly listeners = new Set<() => void>();
  private readonly storageKey: string;
  private lastSave: Promise<unknown> = Promise.resolve();
  private timer = 0;

  constructor(
    readonly kind: DocumentKind,
    readonly name: string,
    { text, version }: Schema["Current"],
  ) {
    this.storageKey = `draft ${kind} ${name}`;
    const unsaved = JSON.parse(sessionStorage.getItem(this.storageKey) ?? "null") as State | null;
    this.state =
      unsaved && unsaved.text !== text ? { ...unsaved, error: null } : { text, savedText: text, version, error: null };
  }

  get isSaved(): boolean {
    return this.state.text === this.state.savedText;
  }

  get hasConflict(): boolean {
    return isRefusal(this.state.error, "conflict");
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  /** Takes effect now, and is saved after a pause. */
  readonly edit = (text: string): void => {
    this.update({ text });
    clearTimeout(this.timer);
    if (!this.hasConflict) this.timer = setTimeout(this.autosave, AUTOSAVE_MS);
  };

  /** A failure is shown through `state.error`. */
  readonly autosave = (): void => void this.save().catch(() => undefined);

  /** Takes effect only if the server accepts it. */
  commit(change: Change): Promise<void> {
    return this.inTurn(async () => {
      const [before, text] = [this.state.text, change(this.state.text)];
      const adopt = () => this.state.text === before && this.update({ text });
      try {
        await this.put(text);
        adopt();
      } catch (error) {
        if (!isRefusal(error, "conflict")) throw error;
        adopt();
        this.update({ error: error as Error });
      }
    });
  }

  save(): Promise<void> {
    return this.inTurn(async () => {
      try {
        await this.put(this.state.text);
      } catch (error) {
        this.update({ error: error as Error });
        throw error;
      }
    });
  }

  /** Saves over the newer version, which stays among the versions. */
  async keepMine(): Promise<void> {
    const { text, version } = await readObject(this.kind, this.name);
    this.update({ savedText: text, version });
    await this.save();
  }

  async discard(): Promise<void> {
    const { text, version } = await readObject(this.kind, this.name);
    this.update({ text, savedText: text, version, error: null });
  }

  /** For an object that is gone, so that nothing tries to save it. */
  forget(): void {
    this.update({ savedText: this.state.text });
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.lastSave.then(work, work);
    this.lastSave = turn;
    return turn;
  }

  private async put(text: string): Promise<void> {
    const { savedText, version: base } = this.state;
    const version = text === savedText ? base : await saveObject(this.kind, this.name, text, base);
    this.update({ savedText: text, version, error: null });
  }

  private update(change: Partial<State>): void {
    this.state = { ...this.state, ...change };
    this.listeners.forEach((listener) => listener());
    if (this.isSaved) sessionStorage.removeItem(this.storageKey);
    else sessionStorage.setItem(this.storageKey, JSON.stringify(this.state));
  }
}
