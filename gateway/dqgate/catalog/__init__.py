"""The catalog: what topics and tables are declared to hold, and what follows from that.

`model` is the one description of a project. `bruin` and `sdf` load it from `files`. `contracts`
enforces it on records, `policy` lints it, and `lineage` and `checks` query it.

This package may import `plugin`, `config`, `formats` and `sql`. The proxy core never imports it.
"""
