"""Builds, jobs and installations, for the bot and for those who only look at its store."""

from pydantic import ValidationError

from tools.model import Build, Records
from tools.store.builds import Builds
from tools.store.database import Database
from tools.store.installations import Installations
from tools.store.jobs import Jobs
from tools.store.listings import Listings
from tools.store.stack_log import StackLog
from tools.store.stack_views import StackViews
from tools.store.version_3 import unreadable


class Tables:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.listings = Listings(database)
        self.installations = Installations(database)
        self.jobs = Jobs(database, self.listings)
        self.stack_log = StackLog(database)
        self.stack_views = StackViews(database)
        self.builds = Builds(database, self.jobs, self.listings)

    def records(self, build: Build, most_installations: int = 0) -> Records:
        return Records(
            build,
            self.jobs.first_of(build.id),
            self.jobs.held_up(build.id) if build.is_open else None,
            self.installations.counts(build.id),
            self.installations.notable(build.id, most_installations),
            build.is_open and self.installations.has_tests(build.id, "running"),
            self.listings.amounts(build.id),
        )

    def _fill_listings(self) -> None:
        """The last step of a migration, which leaves what is derived to the present code."""
        missing = "SELECT id FROM builds WHERE NOT EXISTS (SELECT 1 FROM listings)"
        for (build_id,) in self.database.query(missing):
            try:
                build, jobs = self.builds.get(build_id), self.jobs.of(build_id)
            except ValidationError as error:
                raise unreadable(build_id, str(error)) from error
            self.listings.update(build, jobs[0])
            for job in jobs:
                self.listings.charge(job)
