"""Reading imports: folders and indexes of answers that were written elsewhere. See docs/imports.md."""
