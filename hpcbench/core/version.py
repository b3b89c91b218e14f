"""The release. It is written here, since a run's frozen copy and a bare source tree have no package metadata."""

VERSION = "1.2.0"
