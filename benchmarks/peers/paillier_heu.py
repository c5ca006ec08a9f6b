"""sf-heu's ZPaillier: CPU seconds to encrypt a vector, add such vectors and decrypt.

Once with its own packing of two values, on a sample, and once packed by hand. Its tables are
built with the key, outside the timing.
"""

import json
import statistics
import sys
import time

import numpy as np
from heu import numpy as hnp
from heu import phe

bits, length, terms, sample = map(int, sys.argv[1:])
values = np.random.default_rng(0).integers(0, 2**16, length)
array_kit, kit = (module.setup(phe.SchemaType.ZPaillier, bits) for module in (hnp, phe))


def own_packing(values):
    encoder = phe.BatchIntegerEncoder(phe.SchemaType.ZPaillier)
    total = vector = array_kit.encryptor().encrypt(array_kit.array(values.reshape(-1, 2), encoder))
    for _ in range(terms - 1):
        total = array_kit.evaluator().add(total, vector)
    return array_kit.decryptor().decrypt(total).to_numpy(encoder).ravel()


def by_hand(values):
    width = (terms * 2**16).bit_length()
    slots, mask = (bits - 2) // width, 2**width - 1
    encryptor, evaluator, decryptor = kit.encryptor(), kit.evaluator(), kit.decryptor()
    result = []
    for start in range(0, len(values), slots):
        part = values[start : start + slots].tolist()
        packed = sum(value << width * slot for slot, value in enumerate(part))
        total = number = encryptor.encrypt_raw(packed)
        for _ in range(terms - 1):
            total = evaluator.add(total, number)
        packed = decryptor.decrypt_raw(total)
        result += [packed >> width * slot & mask for slot in range(len(part))]
    return result


def seconds(work, values):
    start = time.process_time()
    result = work(values)
    spent = time.process_time() - start
    assert (result == terms * values).all()
    return spent


own = seconds(own_packing, values[:sample])
hand = statistics.median(seconds(by_hand, values) for _ in range(5))
print(json.dumps({"own": own, "by_hand": hand}))
