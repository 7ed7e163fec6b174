"""Name the libraries that reach files or servers from native code, where the guard cannot see."""

from collections.abc import Container

# By the module that shows that the library is in use.
_DRIVERS = {
    "_dbm": "dbm",
    "_gdbm": "dbm",
    "adbc_driver_manager": "ADBC",
    "apsw": "APSW",
    "chromadb": "Chroma",
    "confluent_kafka": "confluent-kafka",
    "dbm": "dbm",
    "duckdb": "DuckDB",
    "faiss": "Faiss",
    "grpc": "gRPC",
    "h5py": "h5py",
    "hnswlib": "hnswlib",
    "kuzu": "Kuzu",
    "lance": "LanceDB",
    "lancedb": "LanceDB",
    "lmdb": "LMDB",
    "mariadb": "MariaDB's connector",
    "milvus_lite": "Milvus Lite",
    "MySQLdb": "mysqlclient",
    "plyvel": "LevelDB",
    "polars": "Polars",
    "psycopg": "psycopg",
    "psycopg2": "psycopg",
    "pyarrow": "PyArrow",
    "pycurl": "PycURL",
    "pyodbc": "pyodbc",
    "pysqlite3": "pysqlite3",
    "rocksdict": "RocksDB",
    "uvloop": "uvloop",
}


def drivers_among(modules: Container[str]) -> set[str]:
    return {name for module, name in _DRIVERS.items() if module in modules}
