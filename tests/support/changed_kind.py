"""Two releases of one operator. In the second, both kinds have a new version and a new field."""

from dataclasses import replace
from typing import Annotated

from finalizer_tools.scaffold.service import api, main
from finalizers import Immutable, Resource


class Login(api.Placeholder):
    resource = Resource("changing.test/v1", "Login")


class LoginServer(api.PlaceholderServer):
    resource = Resource("changing.test/v1", "LoginServer", namespaced=False)


class LaterSpec(api.PlaceholderSpec):
    contact: str


class LaterLogin(Login):
    resource = Resource("changing.test/v2", "Login")
    spec: LaterSpec


class LaterServerSpec(api.PlaceholderServerSpec):
    realm: Annotated[str, Immutable] = "main"


class LaterServer(LoginServer):
    resource = Resource("changing.test/v2", "LoginServer", namespaced=False)
    spec: LaterServerSpec


def release(kind, backend):
    backends = replace(main.controller.backends, kind=backend)
    return replace(main.controller, kind=kind, backends=backends, finalizer="", name="")


first, second = release(Login, LoginServer), release(LaterLogin, LaterServer)
