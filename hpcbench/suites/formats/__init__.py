"""One module or package for each format that `suite add` reads. Each has the `adapt` and `check` of base.Format."""
