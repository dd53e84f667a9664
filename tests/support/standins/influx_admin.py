"""The mocks of influx_releases.py with logins, and with the routes that create buckets, mappings and tokens.

They follow the source: of 2.7.12 `tenant/`, `dbrp/` and `authorization/`, and of 3.0.3, 3.5.0 and 3.10.1 `http.rs` and
the table `system.databases`. Cloud follows its manual: it has no shard groups and no virtual mappings.
"""

import json
import re
import secrets

from tests.support.standins.influx_releases import Cloud, InfluxDB2, InfluxDB310

ADMIN_TOKEN = "the-operator-token"
ORG, ORG_ID = "hpc", "00000000000000aa"


def _token(request):
    return request.headers.get("Authorization", "").removeprefix("Token ")


def _problem(status, code, words):
    return status, {"code": code, "message": words}


class Guarded2(InfluxDB2):
    def __init__(self, influxdb):
        super().__init__(influxdb)
        self.rules = {}  # by bucket
        self.dbrps = []
        self.tokens = {}  # each with its (action, bucket) pairs

    def id_of(self, bucket):
        return f"{list(self.buckets).index(bucket) + 1:016x}"

    def add_token(self, action, *buckets):
        self.tokens[token := secrets.token_urlsafe()] = {(action, bucket) for bucket in buckets}
        return token

    def answer(self, request):
        if request.path != "/ping" and _token(request) not in (ADMIN_TOKEN, *self.tokens):
            return _problem(401, "unauthorized", "unauthorized access")
        routes = {"orgs": self._orgs, "buckets": self._buckets, "dbrps": self._dbrps, "authorizations": self._tokens}
        if not (route := routes.get(request.path.removeprefix("/api/v2/"))):
            return super().answer(request)
        if request.body and _token(request) != ADMIN_TOKEN:
            return _problem(401, "unauthorized", f"write:orgs/{ORG_ID} is unauthorized")
        return route(request, json.loads(request.body or "null"))

    def _may(self, request, action, bucket):
        return _token(request) == ADMIN_TOKEN or (action, bucket) in self.tokens[_token(request)]

    def _name_of(self, bucket_id):
        return next(bucket for bucket in self.buckets if self.id_of(bucket) == bucket_id)

    def _write(self, request):
        if (bucket := request.params["bucket"]) in self.buckets and not self._may(request, "write", bucket):
            return _problem(403, "forbidden", "insufficient permissions for write")
        return super()._write(request)

    def _query(self, request):
        if not self._may(request, "read", self._mapped(request.params["db"], request.params.get("rp"))):
            return super()._query(request._replace(headers={"Authorization": f"Token {self.WRITE_ONLY}"}))
        return super()._query(request)

    def _orgs(self, request, _):
        if request.params.get("org") != ORG and request.params.get("orgID") != ORG_ID:
            return _problem(404, "not found", f'organization name "{request.params.get("org")}" not found')
        return 200, {"orgs": [{"id": ORG_ID, "name": ORG}] * (_token(request) == ADMIN_TOKEN)}

    def _rule(self, given):
        """Without a shard group duration, the server picks one from the retention."""
        seconds = given.get("everySeconds", 0)
        shards = given.get("shardGroupDurationSeconds") or (86400 if 0 < seconds < 180 * 86400 else 7 * 86400)
        return {"type": "expire", "everySeconds": seconds, "shardGroupDurationSeconds": shards}

    def _buckets(self, request, body):
        name = body["name"] if body else request.params["name"]
        if body and body.get("orgID") != ORG_ID:
            return _problem(400, "invalid", "organization id must be provided")
        if body and name in self.buckets:
            return _problem(422, "conflict", f"bucket with name {name} already exists")
        if body:
            self.create(name)
            (self.rules[name],) = body["retentionRules"]
        elif name not in self.buckets:
            return _problem(404, "not found", f'bucket "{name}" not found')
        rules = [self._rule(self.rules.get(name, {}))]
        bucket = {"id": self.id_of(name), "orgID": ORG_ID, "type": "user", "name": name, "retentionRules": rules}
        return (201, bucket) if body else (200, {"buckets": [bucket] * self._may(request, "read", name)})

    def _virtual(self):
        for name in self.buckets:
            database, slash, policy = name.partition("/")
            mapping = {"database": database, "retention_policy": policy or "autogen", "default": not slash}
            yield mapping | {"id": self.id_of(name), "orgID": ORG_ID, "bucketID": self.id_of(name), "virtual": True}

    def _dbrps(self, request, body):
        database = body["database"] if body else request.params["db"]
        own = [one for one in self.dbrps if one["database"] == database]
        if not body:
            return 200, {"content": own + [one for one in self._virtual() if one["database"] == database]}
        if any(one["retention_policy"] == body["retention_policy"] for one in own):
            return _problem(422, "conflict", "another DBRP mapping with same orgID, db, and rp exists")
        made = body | {"id": secrets.token_hex(8), "default": body.get("default") or not own}
        for one in own:
            one["default"] &= not made["default"]
        self.dbrps.append(made)
        return 201, made

    def _tokens(self, request, body):
        if not body.get("permissions") or body.get("orgID") != ORG_ID:
            return _problem(400, "invalid", "authorization must include permissions")
        token = self.add_token(None)
        self.tokens[token] = {(one["action"], self._name_of(one["resource"]["id"])) for one in body["permissions"]}
        return 201, body | {"id": secrets.token_hex(8), "token": token}


class GuardedCloud(Guarded2):
    headers = Cloud.headers

    def _virtual(self):
        return ()

    def _rule(self, given):
        return {"type": "expire", "everySeconds": given.get("everySeconds", 0)}

    def _mapped(self, database, policy):
        for one in self.dbrps:
            if one["database"] == database and (one["retention_policy"] == policy if policy else one["default"]):
                return self._name_of(one["bucketID"])
        return None


class Guarded310(InfluxDB310):
    """Core, whose only tokens are admin tokens."""

    expires = True

    def __init__(self, influxdb):
        super().__init__(influxdb)
        self.days = {}  # by database

    def answer(self, request):
        if _token(request) != ADMIN_TOKEN:
            return 401, {"error": "the request was not authenticated"}
        if request.path == "/api/v3/configure/database":
            return self._new(request) if request.body else (200, [{"iox::database": name} for name in self.buckets])
        if request.path != "/api/v3/query_sql":
            return super().answer(request)
        if not self.expires or request.params["db"] != "_internal" or "system.databases" not in request.params["q"]:
            return 500, b"table 'public.system.databases' not found"
        # A null is left out of its row.
        periods = {name: {"retention_period_ns": days * 86400 * 10**9} for name, days in self.days.items()}
        return 200, [{"database_name": name} | periods.get(name, {}) for name in self.buckets]

    def _new(self, request):
        body = json.loads(request.body)
        if not re.fullmatch(r"[a-zA-Z0-9][\w-]*(/[\w-]+)?", body["db"], re.ASCII):
            return 400, {"error": "invalid character in database or rp name"}
        if body["db"] in self.buckets:
            return 409, b"attempted to create a resource that already exists"
        self.create(body["db"])
        if self.expires and "retention_period" in body:
            self.days[body["db"]] = int(body["retention_period"].removesuffix("d"))
        return 200, b""


class Guarded35(Guarded310):
    """Before 3.6, only the v1 API writes to a name with a slash."""

    version = "3.5.0"
    _BAD_NAME = "invalid character in database name: must be ASCII"

    def _write(self, request):
        if "/" in request.params.get("bucket", ""):
            return _problem(400, "invalid", self._BAD_NAME)
        return super()._write(request)

    def _new(self, request):
        if self.expires and "/" in json.loads(request.body)["db"]:
            return 400, {"error": self._BAD_NAME}
        return super()._new(request)


class Guarded30(Guarded35):
    """Before 3.2 there is no retention, the key that asks for one is ignored, and a new name may have a slash."""

    version = "3.0.3"
    expires = False
