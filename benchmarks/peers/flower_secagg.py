"""One round of Flower's SecAgg+: its real workflow and client mod, joined in this process.

Arguments: the number of clients, and of values. No model is sent down and no network is timed.
"""

import json
import logging
import sys
import time

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.serde import recorddict_to_proto
from flwr.compat.common.recorddict_compat import fitres_to_recorddict
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.supercore.task_identity import TaskIdentity

SHARES, THRESHOLD = 11, 6

clients, length = map(int, sys.argv[1:])
vectors = np.random.default_rng(0).uniform(-1, 1, (clients, length))
logging.getLogger("flwr").setLevel(logging.ERROR)
TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1


def fit(message, context):
    own = ndarrays_to_parameters([vectors[context.node_id - 2]])
    result = FitRes(Status(Code.OK, ""), own, 1, {})
    return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)


class Grid:
    def __init__(self):
        self.nodes = {
            node: Context(1, node, {}, RecordDict(), {}) for node in range(2, clients + 2)
        }
        self.up = self.down = self.untimed = 0

    def send_and_receive(self, messages, timeout=None):
        return [self.answer(message) for message in messages]

    def answer(self, message):
        self.down += self.size(message)
        # Messages share their records, and the mod changes them.
        records = message.content.config_records.items()
        message.content = RecordDict({name: ConfigRecord(dict(each)) for name, each in records})
        reply = secaggplus_mod(message, self.nodes[message.metadata.dst_node_id], fit)
        self.up += self.size(reply)
        return reply

    def size(self, message):
        started = time.process_time()
        size = recorddict_to_proto(message.content).ByteSize()
        self.untimed += time.process_time() - started
        return size


class Mean(FedAvg):
    def aggregate_fit(self, server_round, results, failures):
        """Each result already holds the mean, which FedAvg would average again."""
        self.mean = parameters_to_ndarrays(results[0][1].parameters)[0]
        return None, {}


grid, strategy = Grid(), Mean()
state = {
    MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: 1}),
    MAIN_PARAMS_RECORD: ArrayRecord(),
}
context = LegacyContext(Context(1, 1, {}, RecordDict(state), {}), strategy=strategy)
for node in grid.nodes:
    context.client_manager.register(GridClientProxy(node, grid, 1))

started = time.process_time()
SecAggPlusWorkflow(SHARES, THRESHOLD, max_weight=1)(grid, context)
seconds = time.process_time() - started - grid.untimed
np.testing.assert_allclose(strategy.mean, vectors.mean(0), atol=1e-4)
print(json.dumps({"seconds": seconds, "uploaded": grid.up, "bytes": grid.up + grid.down}))
