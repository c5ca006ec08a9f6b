"""TenSEAL's CKKS: CPU seconds for one encrypted vector times a plain square matrix."""

import json
import sys
import time

import numpy as np
import tenseal

with np.load(sys.argv[1]) as given:
    vector, matrix = given["vector"], given["matrix"]
# The smallest parameters that hold the vector and one multiplication.
context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, 8192, -1, [60, 40, 60], n_threads=1)
context.global_scale = 2**40
context.generate_galois_keys()
encrypted, plain = tenseal.ckks_vector(context, vector), tenseal.plain_tensor(matrix)

start = time.process_time()
product = encrypted.matmul(plain)
seconds = time.process_time() - start

assert np.abs(product.decrypt() - vector @ matrix).max() < 1e-2
print(json.dumps({"seconds": seconds}))
