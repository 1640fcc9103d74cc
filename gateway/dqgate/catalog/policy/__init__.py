"""Lints a project: the rules that are always on, and the rulesets of its `policy.yml`.

`reading` turns that file into `rulesets` of `builtin` and `custom` rules, the latter written in
`expr` over `structs`. `lint` applies them and `structure`, and gives `findings`. `validation` is
all that `dqgate validate` does, `plugin_files` included, and `output` prints it.

This package may import the rest of the catalog, `config`, `plugin` and `rules`.
"""

from dqgate.catalog.policy.lint import policy_paths, require_clean

__all__ = ["policy_paths", "require_clean"]
