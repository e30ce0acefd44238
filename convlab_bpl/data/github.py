"""Downloads a dataset's files from a pinned commit of a GitHub repository."""

import logging
from dataclasses import dataclass
from urllib.parse import quote

from convlab_bpl.data.cache import Dataset, DownloadError, LicenceHandler, check_sha256

log = logging.getLogger(__name__)

SERVER_URL = "https://raw.githubusercontent.com"
RETRY_COUNT = 3
BACKOFF_SECONDS = 2.0
MAX_RETRY_AFTER_SECONDS = 60
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class GitHubDataset(Dataset):
    """A dataset whose `files` are in `source_directory` of `repository` at `commit`."""

    commit: str
    source_directory: str
    licence_file: str
    licence_sha256: str
    is_restricted: bool = False

    def _download_files(self, handle_licence: LicenceHandler) -> dict[str, bytes]:
        licence = self._fetch_file(self.licence_file, self.licence_sha256)
        handle_licence(licence.decode("cp1252").replace("\r\n", "\n"), self.is_restricted)
        return {self.licence_file: licence} | {
            name: self._fetch_file(f"{self.source_directory}/{name}", sha256)
            for name, sha256 in self.files.items()
        }

    def _fetch_file(self, path: str, sha256: str) -> bytes:
        import requests
        from urllib3 import Retry

        url = f"{SERVER_URL}/{self.repository}/{self.commit}/{quote(path)}"
        retry = Retry(
            total=RETRY_COUNT,
            status_forcelist=(429, 500, 502, 503, 504),
            backoff_factor=BACKOFF_SECONDS,
            retry_after_max=MAX_RETRY_AFTER_SECONDS,
            raise_on_status=False,
        )
        log.info("Downloading %s", url)
        try:
            with requests.Session() as session:
                session.mount(SERVER_URL, requests.adapters.HTTPAdapter(max_retries=retry))
                response = session.get(url, timeout=TIMEOUT_SECONDS)
        except OSError as error:  # the base class of requests' errors
            raise DownloadError(f"the request for {url} failed: {error}") from error
        if not response.ok:
            hint = ". GitHub limits the request rate, so try again later"
            raise DownloadError(
                f"{url} returned HTTP {response.status_code} {response.reason}"
                + (hint if response.status_code == 429 else "")
            )
        check_sha256(url, response.content, sha256)
        return response.content
