//! Table data: Delta files and logs, external folders, and their publication.
