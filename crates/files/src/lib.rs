//! Locations, mounts and the `fs` commands.
