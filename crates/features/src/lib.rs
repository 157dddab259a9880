//! Feature windows and LAST JOIN, for backfills and for requests.
