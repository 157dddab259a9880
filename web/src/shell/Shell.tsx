import { useDocumentVisibility, useThrottledCallback } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { Outlet } from "react-router";

import { api, dataOf } from "../api/client";
import { cache } from "../api/hooks";
import { Failure } from "../ui/Loaded";
import { Navigation } from "./Navigation";
import { Search } from "./Search";
import { SignIn } from "./SignIn";
import { SignedIn } from "./user";

export function Shell() {
  const me = useQuery({ queryKey: ["me"], queryFn: () => dataOf(api.GET("/api/me")) });
  useLiveRuns(Boolean(me.data));
  if (me.data === null) return <SignIn />;
  if (!me.data) return <Failure error={me.error} m="md" />;
  return (
    <SignedIn value={me.data}>
      <div className="row" style={{ height: "100%" }}>
        <Navigation />
        <main className="column fill">
          <Outlet />
        </main>
      </div>
      <Search />
    </SignedIn>
  );
}

/** Only a visible tab listens: a browser has six connections for all the tabs of a server. */
function useLiveRuns(isSignedIn: boolean): void {
  const isVisible = useDocumentVisibility() === "visible";
  const refetch = useThrottledCallback(() => {
    for (const key of ["runs", "catalog"]) void cache.invalidateQueries({ queryKey: [key] });
  }, 250);
  useEffect(() => {
    if (!isSignedIn || !isVisible) return;
    const events = new EventSource("/api/events");
    events.onopen = events.onmessage = refetch;
    return () => events.close();
  }, [isSignedIn, isVisible, refetch]);
}
