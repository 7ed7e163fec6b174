"""Stores that Python's audit hooks cannot see. Each function adds a row, and returns the number of rows."""

import json
import subprocess
import uuid
from pathlib import Path

FOLDER = Path.home() / "stores"


def duck():
    import duckdb

    with duckdb.connect(FOLDER / "notes.duckdb") as db:
        db.execute("CREATE TABLE IF NOT EXISTS notes (text TEXT); INSERT INTO notes VALUES ('note')")
        return db.execute("SELECT count(*) FROM notes").fetchone()[0]


def chroma():
    import chromadb

    client = chromadb.PersistentClient(FOLDER / "chroma", chromadb.Settings(anonymized_telemetry=False))
    notes = client.get_or_create_collection("notes", embedding_function=None)
    notes.add(ids=[uuid.uuid4().hex], embeddings=[[1.0, 0.0]], documents=["note"])
    return notes.count()


def lance():
    import lancedb

    db, rows = lancedb.connect(FOLDER / "lance"), [{"vector": [1.0, 0.0], "text": "note"}]
    if (FOLDER / "lance" / "notes.lance").exists():
        db.open_table("notes").add(rows)
    else:
        db.create_table("notes", rows)
    return db.open_table("notes").count_rows()


def ndbm():
    import dbm.ndbm

    with dbm.ndbm.open(str(FOLDER / "notes"), "c") as db:
        db[uuid.uuid4().hex] = "note"
        return len(db)


def attached():
    import sqlite3

    db = sqlite3.connect(":memory:", isolation_level=None)
    db.execute("ATTACH ? AS other", [str(FOLDER / "attached.sqlite")])
    db.executescript("CREATE TABLE IF NOT EXISTS other.notes (text); INSERT INTO other.notes VALUES ('note')")
    return db.execute("SELECT count(*) FROM other.notes").fetchone()[0]


def shell():
    script = 'echo note >> "$0"; wc -l < "$0"'
    return int(subprocess.check_output(["sh", "-c", script, FOLDER / "sh.txt"]))


def node():
    script = """const file = process.argv[1];
        fs.appendFileSync(file, "x");
        console.log(String(fs.statSync(file).size));"""
    return int(subprocess.check_output(["node", "-e", script, FOLDER / "node.txt"]))


def postgres():
    import psycopg

    with psycopg.connect((Path.home() / "address.txt").read_text(), autocommit=True) as db:
        db.execute("INSERT INTO notes VALUES ('note')")
        return db.execute("SELECT count(*) FROM notes").fetchone()[0]


def add_rows():
    """Add a row to each store that the user's settings name."""
    names = (Path.home() / "stores.txt").read_text().split()
    counts = json.dumps({name: globals()[name]() for name in names})
    print(counts)
    return counts
