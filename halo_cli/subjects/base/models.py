"""Open the models that answer a case's trials."""

import contextlib
from collections.abc import Iterator

from halo_cli.backbone.dialects.base import Passthrough
from halo_cli.backbone.endpoint import Endpoint, Role
from halo_cli.backbone.gateway import Gateway
from halo_cli.backbone.model import Model
from halo_cli.case.model import Case
from halo_cli.sandbox.permissions import permissions
from halo_cli.subjects.base.subject import RunContext


@contextlib.contextmanager
def gateway_for(case: Case, context: RunContext, *, placeholders: bool = False) -> Iterator[Gateway]:
    """Yield a gateway that is not yet listening. On a cluster, it passes each call to the starter."""
    settings = case.settings
    with contextlib.ExitStack() as stack:

        def opened(endpoint: Endpoint | None, role: Role) -> Model | None:
            if endpoint is None or placeholders or context.remote:
                return None
            cache, meter = context.cache, context.meter
            model = Model(
                endpoint, role=role, cache=cache, meter=meter, seed=settings.seed, origins=case.origins
            )
            return stack.enter_context(model)

        script = [entry.model_dump() for entry in settings.rehearsal]
        api = settings.backbone.spoken_api if settings.backbone else None
        passthrough = Passthrough(api, permissions(case).hosts)
        gateway = Gateway(
            opened(settings.backbone, "backbone"), opened(settings.embedder, "embedder"), script, passthrough
        )
        if context.remote:
            gateway.answer = context.remote.answer
        yield gateway
