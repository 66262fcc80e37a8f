"""From a kubeconfig's context to an HTTP session with that context's identity, and no other."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from finalizers.kube.kubeconfig import KubeconfigError, KubeContext
from finalizers.kube.tokens import LoginFailed, LoginPlugin, TokenFile, TokenSource

_CLUSTER_FIELDS = {
    "server",
    "certificate-authority",
    "certificate-authority-data",
    "insecure-skip-tls-verify",
    "tls-server-name",
    "proxy-url",
    "disable-compression",
    "extensions",
}
_CERTIFICATE = {"client-certificate", "client-certificate-data", "client-key", "client-key-data"}
_TOKENS = {"token", "tokenFile", "exec"}
_USER_FIELDS = {*_CERTIFICATE, *_TOKENS, "extensions"}


def unsupported(context: KubeContext) -> str | None:
    """What the context asks for that only kubectl can do.

    A field that is not known here is never ignored: `as`, for one, changes the identity.
    """
    cluster, user = context.cluster, context.user
    if unknown := (cluster.keys() - _CLUSTER_FIELDS) | (user.keys() - _USER_FIELDS):
        return ", ".join(f"`{key}`" for key in sorted(map(str, unknown)))
    # kubectl has rules for which of these wins, and they have changed between its versions.
    rivals = user.keys() & (_TOKENS | _CERTIFICATE if "exec" in user else _TOKENS)
    if len(rivals) > 1:
        return " together with ".join(sorted(f"`{key}`" for key in rivals))
    if user.get("exec", {}).get("interactiveMode") == "Always":
        return "`interactiveMode: Always`"
    if "exec" in user and not user["exec"].keys() >= {"command", "apiVersion"}:
        return "`exec` without `command` or `apiVersion`"
    if not context.server.startswith(("https://", "http://")):
        return "a `server` that does not start with https://"
    if not (proxy(context) or "http://").startswith(("https://", "http://")):
        return "a proxy that is not HTTP or HTTPS, such as SOCKS"
    return None


def require_supported(context: KubeContext, advice: str = "that is not supported") -> None:
    if problem := unsupported(context):
        raise KubeconfigError(f"the context {context.name!r} has {problem}: {advice}")


def proxy(context: KubeContext) -> str | None:
    """The proxy that the context names, or else the one that the environment has for its server."""
    if named := context.cluster.get("proxy-url"):
        return str(named)
    server = urlsplit(context.server)
    url = _variable(f"{server.scheme}_proxy")
    if not url or _is_loopback(server.hostname or ""):
        return None
    from kubernetes.client.rest import should_bypass_proxies  # Slow to import.

    if should_bypass_proxies(context.server, _variable("no_proxy")):
        return None
    return url if "://" in url else f"http://{url}"


@asynccontextmanager
async def connect(context: KubeContext | None) -> AsyncIterator[tuple[aiohttp.ClientSession, Any]]:
    """A session and the library's `Configuration`. With None, as the Pod's ServiceAccount."""
    configuration = await _configure(context)
    async with _pool(configuration) as pool, open_session(configuration, pool) as session:
        yield session, configuration


async def _configure(context: KubeContext | None) -> Any:
    from kubernetes.aio import client, config  # Slow to import, and only needed here.

    configuration: Any = client.Configuration()
    if context is None:
        config.load_incluster_config(client_configuration=configuration)  # type: ignore[no-untyped-call]
        return configuration
    require_supported(context)
    if not isinstance(context.cluster.get("insecure-skip-tls-verify", True), bool):
        raise KubeconfigError("`insecure-skip-tls-verify` must be true or false, with no quotes")
    # Like kubectl, send no credentials without TLS.
    user = context.user if context.server.startswith("https://") else {}
    static = {key: str(user[key]).strip() for key in user.keys() & {*_CERTIFICATE, "token"}}
    await config.load_kube_config_from_dict(context.alone(static), context.name, configuration)  # type: ignore[no-untyped-call]
    configuration.proxy = proxy(context)
    if user.keys() & {"exec", "tokenFile"}:
        tokens = LoginPlugin(context) if "exec" in user else TokenFile(user["tokenFile"])
        try:
            await tokens.get()
        except LoginFailed as error:
            raise KubeconfigError(str(error)) from None
        configuration.token_source = tokens
    return configuration


def _pool(configuration: Any) -> aiohttp.TCPConnector:
    tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # kubectl accepts CAs that Python 3.13 would not, and trusts an intermediate CA by itself.
    tls.verify_flags = tls.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return aiohttp.TCPConnector(ssl=tls, limit=0)


def open_session(
    configuration: Any, pool: aiohttp.BaseConnector | None, *middlewares: Any, **options: Any
) -> aiohttp.ClientSession:
    """A session that asks for its token on each request, because tokens rotate."""
    tokens: TokenSource | None = getattr(configuration, "token_source", None)

    async def authorize(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.server_hostname = configuration.tls_server_name
        if tokens:
            return await _send_with_token(tokens, request, send)
        for setting in (await configuration.auth_settings()).values():
            request.headers["Authorization"] = setting["value"]
        return await send(request)

    return aiohttp.ClientSession(
        connector=pool,
        connector_owner=False,
        timeout=aiohttp.ClientTimeout(total=60, sock_connect=5),
        headers={"User-Agent": "finalizers"},
        cookie_jar=aiohttp.DummyCookieJar(),  # kubectl keeps none either.
        proxy=configuration.proxy,
        middlewares=(*middlewares, authorize),
        **options,
    )


async def _send_with_token(
    tokens: TokenSource, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A request that got a 401 has had no effect, so it is safe to send once more."""
    token = await tokens.get()
    request.headers["Authorization"] = f"Bearer {token}"
    response = await send(request)
    if response.status != 401:
        return response
    response.close()
    tokens.reject(token)
    request.headers["Authorization"] = f"Bearer {await tokens.get()}"
    return await send(request)


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name) or ""


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
