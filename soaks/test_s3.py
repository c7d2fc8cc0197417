"""A store on a real S3-compatible server: SeaweedFS, from conda-forge."""

import contextlib
import json
import socket
import subprocess

import boto3
import botocore.exceptions
import pytest

from tests.support.cast import start
from tests.support.world import World, until
from towpath.testing import LocalStack, ScriptedModel
from towpath.workers.settings import Settings
from towpath.workers.stack.binaries import Program, obtain

SEAWEED = Program("weed", "seaweedfs", "4.*", r"(\d+\.\d+)", (4,))
KEYS = {"AWS_ACCESS_KEY_ID": "towpath", "AWS_SECRET_ACCESS_KEY": "only-for-this-test"}


@pytest.fixture
def endpoint(tmp_path):
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with contextlib.ExitStack() as probes:
        ports = {
            name: probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }
    argv = [
        obtain(SEAWEED, Settings().downloads),
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={tmp_path}",
    ]
    argv += [
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=16",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with subprocess.Popen(
        argv, env=KEYS, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        yield f"http://127.0.0.1:{ports['s3.port']}"
        server.kill()


async def test_generated_files_are_kept_in_a_bucket_and_gc_drops_only_the_staged_ones(endpoint, tmp_path):
    s3 = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint, **{name.lower(): value for name, value in KEYS.items()}
    )

    def made():
        with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            return s3.create_bucket(Bucket="assets") and s3.put_object(
                Bucket="assets", Key="probe", Body=b"x"
            )

    await until(made, 120)
    stores = json.dumps({"art": {"url": "s3://assets/icons", "endpoint": endpoint, "region": "us-east-1"}})
    with (
        ScriptedModel() as model,
        LocalStack(tmp_path / "stack", model, KEYS | {"TOWPATH_STORES": stores}) as stack,
    ):
        async with await stack.connect() as client:
            world = World(stack, client, tmp_path)
            await world.settled(
                run := await start(world, "binary-outputs", variables={"store": "art", "candidates": 1})
            )
            icon = (await run.output()).output["files"][0]
            assert (
                len(s3.get_object(Bucket="assets", Key=f"icons/{icon['key']}")["Body"].read()) == icon["size"]
            )
            await world.histories(run)
            await client.gc(older_than=0, apply=True)
    left = [one["Key"] for one in s3.list_objects_v2(Bucket="assets", Prefix="icons/")["Contents"]]
    assert left == [f"icons/kept/{run.id}/noise/{name}" for name in ("icon.pgm", "prompt.txt")]
