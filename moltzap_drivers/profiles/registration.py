"""The profile's side of registering: what is saved before the router is asked, and after."""

import os

from msgspec import structs

from moltzap_proto import RegistrationMachine, ServiceConfigError, ServiceRpcError, calls

from ..assembly.network import proxy_for
from ..io.tls import trusting
from .profile import (
    Home,
    Profile,
    discard_profile,
    holding,
    profile_folder,
    read_profile,
    save_profile,
    update_profile,
)


class Registration:
    """One attempt to register: run `machine` with `request`, and then say how it went.

    The secret is saved first, so that a registration that is cut off can be repeated. With a
    `reissue` code, a registered profile gets a new secret, and keeps the old one for reading.
    """

    def __init__(
        self,
        name: str,
        server_url: str,
        home: Home,
        profile: str | None,
        invite: str | None,
        ca_file: str | os.PathLike[str] | None,
        reissue: str | None = None,
    ) -> None:
        name = name.strip().lower()
        for kind, code in (("invite", invite), ("reissue", reissue)):
            if code and code != code.encode(errors="replace").decode():
                raise ServiceConfigError(f"the {kind} code is not UTF-8; copy it again")
        fresh = calls.Register(
            name, os.urandom(32), server_url.strip(), invite=invite, reissue=reissue
        )
        self._folder = folder = profile_folder(profile or name, home)
        given_ca_file = os.path.abspath(ca_file) if ca_file else None
        given_tls = trusting(given_ca_file)
        self.machine = RegistrationMachine(entropy=os.urandom, proxy=proxy_for(server_url))
        save_profile(
            Profile(name, fresh.secret, fresh.server_url, folder=str(folder)), replace=False
        )
        saved = read_profile(folder)
        assert saved
        if saved.name != name:
            raise ServiceConfigError(
                f"profile {folder.name} belongs to the agent {saved.name}; name another profile"
            )
        self._saved = saved
        self._secret_is_new = saved.secret == fresh.secret
        self._ca_file = given_ca_file or saved.ca_file
        self.tls = given_tls or trusting(saved.ca_file)
        self.request = structs.replace(
            fresh, secret=saved.secret, router_id=saved.router_id, receipt=saved.receipt
        )
        if reissue is not None and saved.router_id:
            with holding(folder, shareable=False):  # or its user would go on with the old key
                self._saved = update_profile(
                    saved,
                    lambda now: structs.replace(now, next_secret=now.next_secret or fresh.secret),
                )
            self.request = structs.replace(
                self.request, secret=self._saved.next_secret, receipt=None
            )

    def succeeded(self, router_id: str) -> Profile:
        secret, receipt = self.request.secret, self.machine.receipt

        def registered(now: Profile) -> Profile:
            now = structs.replace(
                now, server_url=self.request.server_url, router_id=router_id, ca_file=self._ca_file
            )
            if secret == now.secret:
                return structs.replace(now, receipt=receipt or now.receipt)
            if secret in now.former_secrets:  # a reissue has overtaken this registration
                return now
            former = (*now.former_secrets, now.secret)
            now = self._without_claim(now)
            return structs.replace(now, secret=secret, former_secrets=former, receipt=receipt)

        return update_profile(self._saved, registered)

    def failed(self, error: ServiceRpcError) -> None:
        """A secret is dropped only if the router says that it does not have the name."""
        if error.reason not in ("name-taken", "reissue-invalid", "key-revoked"):
            return
        if self._secret_is_new:
            discard_profile(self._folder)
        else:
            update_profile(self._saved, self._without_claim)

    def _without_claim(self, profile: Profile) -> Profile:
        """The profile without its `next_secret`, if that is the one that this attempt has used."""
        ours = profile.next_secret == self.request.secret
        return structs.replace(profile, next_secret=None) if ours else profile
