"""A network cut in two before its pooling, so that windows that overlap can share the work on their frames."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from svda.io.networks.onnx import Network, new_session, with_weights
from svda.kernels import cores

TRIES = 3  # cuts
BATCH = 8


class Halves:
    """Each half takes and gives a batch. What passes between them has time as its last axis."""

    def __init__(self, network: Network, model: Any, place: int, cut: str, fed: set[str]) -> None:
        import onnx

        graph, between = model.graph, [onnx.helper.make_tensor_value_info(cut, onnx.TensorProto.FLOAT, None)]
        constants = [node for node in graph.node[:place] if fed.isdisjoint(node.output)]

        def session(nodes: list[Any], inputs: list[Any], outputs: list[Any]) -> Any:
            used = {name for node in nodes for name in node.input}
            weights = [tensor for tensor in graph.initializer if tensor.name in used]
            half = onnx.helper.make_graph(nodes, "half", inputs, outputs, weights)
            whole = onnx.helper.make_model(half, opset_imports=model.opset_import, ir_version=model.ir_version)
            return new_session(whole.SerializeToString())

        self._network, self._cut = network, cut
        self._early = session(graph.node[:place], [one for one in graph.input if one.name in fed], between)
        self._late = session([*constants, *graph.node[place:]], between, graph.output[-1:])

    def slide(self, pieces: np.ndarray, firsts: np.ndarray, starts: np.ndarray, size: int) -> np.ndarray:
        """Embed the windows of `size` frames at `starts`, from equal pieces that begin at `firsts` and cover them."""
        layers = np.concatenate([self.early(pieces[part]) for part in cores.slices(len(pieces), BATCH)])
        length, pace = layers.shape[-1], layers.shape[-1] / pieces.shape[1]
        track = np.zeros((*layers.shape[1:-1], round(firsts[-1] * pace) + length), np.float32)
        for first, layer in zip(firsts, layers):
            track[..., round(first * pace) :][..., :length] = layer
        windows = [track[..., int(start * pace) :][..., : int(size * pace)] for start in starts]
        return np.vstack([self.late(np.array(windows[part])) for part in cores.slices(len(windows), BATCH)])

    def early(self, pieces: np.ndarray) -> np.ndarray:
        each = [self._network.inputs(frames) for frames in pieces]
        return self._early.run(None, {name: np.concatenate([one[name] for one in each]) for name in each[0]})[0]

    def late(self, windows: np.ndarray) -> np.ndarray:
        return self._late.run(None, {self._cut: windows})[0].reshape(len(windows), -1)


@functools.lru_cache(maxsize=4)
def halve(network: Network, path: str, width: int) -> Halves | None:
    """Return the halves, if there is a cut at which they give the whole network's vectors from frames this wide."""
    import onnx

    model = onnx.load_from_string(with_weights(path))
    pieces = np.random.default_rng(0).standard_normal((2, 128, width), np.float32)
    expected, fed = np.array([network(frames) for frames in pieces]), set(network.inputs(pieces[0]))
    for place, cut in list(_cuts(model.graph, fed))[::-1][:TRIES]:
        try:
            halves = Halves(network, model, place, cut, fed)
            full, half = halves.early(pieces), halves.early(pieces[:, :64])
            is_in_time = half.shape[-1] < full.shape[-1] and halves.late(half).shape == expected.shape
            if is_in_time and np.allclose(halves.late(full), expected, atol=1e-3 * expected.std()):
                return halves
        except Exception:  # ONNX Runtime's errors have no common base
            continue
    return None


def _cuts(graph: Any, fed: set[str]) -> Iterator[tuple[int, str]]:
    """Yield each place before a pooling where one tensor carries everything. `fed` gains what depends on the input."""
    last_use = {name: place for place, node in enumerate(graph.node) for name in node.input}
    alive, cut = set(fed), None
    for place, node in enumerate(graph.node):
        if not fed.isdisjoint(node.input):
            if len(alive) == 1:
                cut = place, min(alive)
            if cut and node.op_type.startswith(("Reduce", "Global")):
                yield cut
                cut = None
            fed.update(node.output)
            alive = {name for name in (*alive, *node.output) if last_use.get(name, 0) > place}
