"""A scripted model behind every provider's API, for agents in daily use. HALO's gateway translates."""

import contextlib
import tempfile
from pathlib import Path

from halo_cli.backbone.cache import ReplyCache
from halo_cli.backbone.endpoint import Endpoint
from halo_cli.backbone.gateway import Gateway
from halo_cli.backbone.meter import Meter
from halo_cli.backbone.model import Model


@contextlib.contextmanager
def any_provider(server):
    """Yield the variables that lead each client to `server`."""
    with contextlib.ExitStack() as stack:
        cache = ReplyCache(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        model = Model(
            Endpoint(model="scripted", url=server.url), role="backbone", cache=cache, meter=Meter(), seed=0
        )
        client = stack.enter_context(Gateway(stack.enter_context(model), None)).new_client()
        client.open({})
        yield {name: value for name, value in client.env.items() if not name.startswith("HALO_")}
