import { notifications } from "@mantine/notifications";
import {
  MutationCache,
  QueryCache,
  QueryClient,
  queryOptions,
  useMutation,
  type UseMutationResult,
  useQuery,
  type UseQueryOptions,
  type UseQueryResult,
} from "@tanstack/react-query";

import { api, dataOf, isRefusal, type Schema } from "./client";
import { runSql } from "./sql";
import type { Table } from "./values";

export function report(error: Error): void {
  if (error.name !== "AbortError") notifications.show({ color: "red", message: error.message, autoClose: 10_000 });
}

function noticeSignOut(error: Error): void {
  if (isRefusal(error, "not_signed_in")) cache.setQueryData(["me"], null);
}

export const cache: QueryClient = new QueryClient({
  // The server may be this machine, so being offline must stop nothing.
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
  queryCache: new QueryCache({ onError: noticeSignOut }),
  mutationCache: new MutationCache({ onError: noticeSignOut, onSuccess: () => void cache.invalidateQueries() }),
});

type Options<T> = Omit<UseQueryOptions<T>, "queryKey" | "queryFn">;

/** For what is costly or cannot change: no action or focus fetches it again. */
export const ONCE = { staleTime: "static", gcTime: 0, structuralSharing: false } as const;

export function useFetched<T>(
  queryKey: unknown[],
  fetch: (signal: AbortSignal) => Promise<{ data?: T }>,
  options?: Options<T>,
): UseQueryResult<T> {
  return useQuery({ queryKey, queryFn: ({ signal }) => dataOf(fetch(signal)), ...options });
}

export function useSql(sql: string, options?: Options<Table>): UseQueryResult<Table> {
  return useQuery({ queryKey: ["sql", sql], queryFn: ({ signal }) => runSql({ sql }, signal), ...options });
}

/** Work whose failure is reported in a notification. Afterwards, all that is shown is fetched again. */
export function useAction<Given = void, Result = unknown>(
  work: (given: Given) => Promise<Result>,
): UseMutationResult<Result, Error, Given> {
  return useMutation({ mutationFn: work, onError: report });
}

export const databasesQuery = queryOptions({
  queryKey: ["catalog"],
  queryFn: () => dataOf(api.GET("/api/databases")),
  staleTime: 5000,
});

export function tablesQuery(database: string) {
  return queryOptions({
    queryKey: ["catalog", database],
    queryFn: () => dataOf(api.GET("/api/databases/{database}/tables", { params: { path: { database } } })),
    staleTime: 5000,
  });
}

export function remoteTablesQuery(name: string) {
  return queryOptions({
    queryKey: ["remote tables", name],
    queryFn: () => dataOf(api.GET("/api/connections/{name}/tables", { params: { path: { name } } })),
    staleTime: 30_000,
  });
}

export function useDatabaseNames(): string[] {
  return useQuery(databasesQuery).data?.map(({ name }) => name) ?? [];
}

export function useObjects(): UseQueryResult<Schema["Listed"][]> {
  return useFetched(["objects"], () => api.GET("/api/recent"));
}

export function useObjectNames(kind: Schema["ObjectKind"]): string[] {
  const own = useObjects().data?.filter((object) => object.kind === kind) ?? [];
  return own.map(({ name }) => name).sort();
}

export function useClusters(refetchInterval?: number): UseQueryResult<Schema["ClusterState"][]> {
  return useFetched(["clusters"], () => api.GET("/api/clusters"), { refetchInterval });
}

export function useLastRuns(): UseQueryResult<Schema["Run"][]> {
  return useFetched(["runs", "last"], () => api.GET("/api/last-runs"));
}

export function useRuns(workflow: string | undefined, limit: number, before?: number): UseQueryResult<Schema["Run"][]> {
  const query = { workflow, limit, before };
  return useFetched(["runs", query], () => api.GET("/api/runs", { params: { query } }));
}
