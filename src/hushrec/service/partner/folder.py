"""A company's folder for one partnership: its keys, the partner's certificate and the records."""

import datetime
import ssl
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Annotated

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from hushrec.crypto.paillier.keys import DEFAULT_BITS, PrivateKey
from hushrec.data.files import create_file
from hushrec.errors import FormatError, InputError
from hushrec.io.anchor import AnchoredStore
from hushrec.io.documents import document_bytes, read_document
from hushrec.io.link import check_url
from hushrec.io.sqlite import FileStore
from hushrec.protocol.deployment import Document
from hushrec.service.folders import CONFIG, PUBLIC
from hushrec.service.setup import write_folder

TLS_KEY = "tls.key"
CERTIFICATE = "certificate.pem"
PAILLIER_KEY = "paillier.key"
PARTNER = "partner.toml"
STATE = "state.db"

_YEARS = 20
_LONGEST_NAME = 60


class PartnerSettings(Document, frozen=True, kw_only=True):
    fold_case: bool = False


class Card(Document, frozen=True, kw_only=True):
    """A company's public part. `url` is where it serves, if it does."""

    name: Annotated[str, msgspec.Meta(min_length=1, max_length=_LONGEST_NAME)]
    url: str | None = None
    certificate: str

    def __post_init__(self) -> None:
        if not self.name.isprintable():
            raise InputError("a company's name is one line of text")
        if self.url is not None:
            require_tls(self.url)

    @property
    def pem(self) -> str:
        """The first certificate alone, so that the fingerprint covers all that is trusted."""
        try:
            certificate = x509.load_pem_x509_certificate(self.certificate.encode())
        except ValueError:
            raise FormatError("the certificate is damaged; ask for public.toml again") from None
        return certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def fingerprint(self) -> str:
        return sha256(ssl.PEM_cert_to_DER_cert(self.pem)).digest()[:16].hex("-", 2)


def require_tls(url: str) -> None:
    if not url.startswith("https://"):
        raise InputError(f"partners talk over TLS; write {url!r} like https://host:port")
    check_url(url)


class PartnerStore(AnchoredStore):
    def __init__(self, folder: Path) -> None:
        key, self._file = folder / TLS_KEY, FileStore(folder / STATE)
        remedy = "start a new partnership, whose releases will add to the earlier ones"
        try:
            super().__init__(self._file, key.read_bytes(), key, remedy=remedy)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()


@dataclass(frozen=True)
class PartnerFolder:
    path: Path

    @classmethod
    def create(
        cls,
        path: Path,
        name: str,
        url: str | None = None,
        *,
        fold_case: bool = False,
        key_bits: int = DEFAULT_BITS,
    ) -> "PartnerFolder":
        if not 0 < len(name) <= _LONGEST_NAME:
            raise InputError(f"a company's name has 1 to {_LONGEST_NAME} characters")
        key, certificate = _identity()
        card = Card(name=name, url=url, certificate=certificate.decode())
        settings = document_bytes(
            PartnerSettings(fold_case=fold_case), "Both partners need these alike."
        )
        write_folder(
            path,
            secret={TLS_KEY: key, PAILLIER_KEY: PrivateKey.generate(key_bits).to_secret_bytes()},
            public={
                CERTIFICATE: certificate,
                CONFIG: settings,
                PUBLIC: document_bytes(card, "Public: for your partner."),
            },
        )
        (folder := cls(path)).open_store().close()
        return folder

    def __post_init__(self) -> None:
        if not (self.path / TLS_KEY).exists():
            raise InputError(
                f"{self.path} is no partnership's folder; run `hushrec partner init`, "
                "or give --folder"
            )

    @cached_property
    def own(self) -> Card:
        return read_document(self.path / PUBLIC, Card)

    @cached_property
    def partner(self) -> Card:
        if not (self.path / PARTNER).exists():
            raise InputError("no partner is trusted yet; run `hushrec partner trust THEIRS.toml`")
        return read_document(self.path / PARTNER, Card)

    @cached_property
    def settings(self) -> PartnerSettings:
        return read_document(self.path / CONFIG, PartnerSettings)

    def paillier_key(self) -> PrivateKey:
        return PrivateKey.from_secret_bytes((self.path / PAILLIER_KEY).read_bytes())

    def open_store(self) -> "PartnerStore":
        """Raises LostRecordsError if the records are gone, or are an older copy."""
        return PartnerStore(self.path)

    def trust(self, public: Path) -> Card:
        """Pin the partner. The limits and the log are about one partner, so there is no other."""
        try:
            card = read_document(public, Card)
        except FormatError:
            raise FormatError(
                f"{public} is no partner's public part, or is damaged; ask for the {PUBLIC} "
                "that `hushrec partner init` wrote. No other file should leave its folder"
            ) from None
        if card.fingerprint == self.own.fingerprint:
            raise InputError(f"{public} is your own public part; give your partner's")
        if not (self.path / PARTNER).exists():
            create_file(
                self.path / PARTNER, document_bytes(card, "The one partner that is let in.")
            )
        elif self.partner != card:
            raise InputError(
                f"this folder trusts {self.partner.name} ({self.partner.fingerprint}). For another "
                f"partner use a new folder; for a new key or address remove {self.path / PARTNER}"
            )
        return card

    def tls(self, *, serving: bool) -> ssl.SSLContext:
        """TLS 1.3 that shows this company's certificate, and accepts the partner's alone."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serving else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False  # The pin says more than a name would.
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(cadata=self.partner.pem)
            context.load_cert_chain(self.path / CERTIFICATE, self.path / TLS_KEY)
        except ssl.SSLError as error:
            raise FormatError(f"a key in {self.path} is damaged ({error}); restore it") from None
        return context


def _identity() -> tuple[bytes, bytes]:
    """A key and its self-signed certificate, which can vouch for no other."""
    key, serial = Ed25519PrivateKey.generate(), x509.random_serial_number()
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"hushrec partner {serial:x}")])
    now = datetime.datetime.now(datetime.UTC)
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial)
        .not_valid_before(now - datetime.timedelta(days=2))
        .not_valid_after(now + datetime.timedelta(days=365 * _YEARS))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .sign(key, None)
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret, certificate.public_bytes(pem)
