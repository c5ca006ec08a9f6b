"""import-linter overlooks imports for type checking, so circles are looked for here."""

from graphlib import TopologicalSorter

import grimp


def test_models_and_cryptography_have_no_import_circle():
    graph = grimp.build_graph("hushrec", cache_dir=None)
    modules = graph.find_descendants("hushrec.models") | graph.find_descendants("hushrec.crypto")
    imported = {name: graph.find_modules_directly_imported_by(name) for name in modules}
    assert modules <= set(TopologicalSorter(imported).static_order())
