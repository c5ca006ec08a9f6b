"""What import-linter overlooks: circles of imports for type checking, and names used twice."""

import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import hushrec


def test_models_and_cryptography_have_no_import_circle():
    graph = grimp.build_graph("hushrec", cache_dir=None)
    modules = graph.find_descendants("hushrec.models") | graph.find_descendants("hushrec.crypto")
    imported = {name: graph.find_modules_directly_imported_by(name) for name in modules}
    assert modules <= set(TopologicalSorter(imported).static_order())


def test_classes_share_a_name_only_between_paillier_and_elgamal():
    names = Counter(
        name
        for path in Path(hushrec.__file__).parent.rglob("*.py")
        for name in re.findall(r"^class ([A-Z]\w*)", path.read_text("utf-8"), re.MULTILINE)
    )
    twins = {"EncryptedVector", "Holder", "PrivateKey", "PublicKey", "ThresholdKey"}
    assert {name for name, count in names.items() if count > 1} == twins
