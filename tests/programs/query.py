"""query.py duckdb|spark STATEMENT...: prints the rows of each statement as a line of JSON."""

import json
import os
import sys

engine, statements = sys.argv[1], sys.argv[2:]
if engine == "duckdb":
    import duckdb

    results = [duckdb.execute(statement).fetchall() for statement in statements]
else:
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.builder.master("local-cluster[2,1,1024]")
    spark = builder.config("spark.ui.enabled", "false").getOrCreate()
    results = [spark.sql(statement).collect() for statement in statements]
    spark.stop()
for rows in results:
    print(json.dumps(rows, default=str))
