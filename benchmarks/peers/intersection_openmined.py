"""openmined.psi: wall and CPU seconds to intersect two sets of ids, half of them shared."""

import json
import sys
import time

import private_set_intersection.python as psi

count = int(sys.argv[1])
at_a = [f"customer-{n}" for n in range(count)]
at_b = [f"customer-{n + count // 2}" for n in range(count)]

start, cpu = time.perf_counter(), time.process_time()
server, client = psi.server.CreateWithNewKey(True), psi.client.CreateWithNewKey(True)
setup = server.CreateSetupMessage(0.0, count, at_a, psi.DataStructure.RAW)
shared = client.GetIntersection(setup, server.ProcessRequest(client.CreateRequest(at_b)))
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu

assert len(shared) == count - count // 2
print(json.dumps({"seconds": seconds, "cpu": cpu}))
