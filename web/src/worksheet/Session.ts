import { api, dataOf, isRefusal, type Schema } from "../api/client";
import { runSql } from "../api/sql";
import type { Table } from "../api/values";

/** One tab's session on the server. It is opened when first needed, and again if the server has dropped it. */
export class Session {
  private opened?: Promise<string>;

  constructor(private readonly cluster: string) {}

  async with<T>(work: (session: string) => Promise<T>): Promise<T> {
    try {
      return await work(await this.id());
    } catch (error) {
      // If the tab closed it meanwhile, nothing would close a new one.
      if (!isRefusal(error, "unknown") || !this.opened) throw error;
      this.opened = undefined;
      return work(await this.id());
    }
  }

  read(script: Schema["Script"], signal?: AbortSignal): Promise<Table> {
    return this.with((session) => runSql({ ...script, session }, signal));
  }

  readonly close = (): void => {
    const end = (id: string) => api.DELETE("/api/sessions/{id}", { params: { path: { id } }, keepalive: true });
    this.opened?.then(end).catch(() => undefined);
    this.opened = undefined;
  };

  private async id(): Promise<string> {
    this.opened ??= dataOf(api.POST("/api/sessions", { body: { cluster: this.cluster } })).then(({ id }) => id);
    try {
      return await this.opened;
    } catch (error) {
      this.opened = undefined;
      throw error;
    }
  }
}
