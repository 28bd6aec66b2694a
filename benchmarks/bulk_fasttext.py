"""Does the job of `sortal predict MODEL DATA -o OUTPUT` with fastText, for bulk.py to time.

It uses the fastest libraries that we know for each step, and checks nothing.

python benchmarks/bulk_fasttext.py MODEL DATA OUTPUT
"""

import sys
from functools import partial

BATCH_BYTES = 1 << 20
BATCH_ROWS = 2_000


def normalised(texts: list[str]) -> list[str]:
    """The least that will do. Setting punctuation apart is a little more accurate, and slower."""
    return [text.lower().replace("\n", " ") for text in texts]


def answers(model, texts: list[str]) -> tuple[list[str], list[float]]:
    labels, chances = model.predict(normalised(texts))
    return [best[0].removeprefix("__label__") for best in labels], [c.item() for c in chances]


def score_json_lines(answer, data: str, output: str) -> None:
    import orjson

    if data.endswith(".gz"):
        from isal.igzip import open as unpacked
    elif sys.version_info >= (3, 14):
        from compression.zstd import open as unpacked
    else:
        from backports.zstd import open as unpacked

    with unpacked(data, "rb") as lines, open(output, "wb") as file:  # noqa: PTH123
        while block := lines.read(BATCH_BYTES) + lines.readline():
            rows = list(map(orjson.loads, block.rstrip().split(b"\n")))
            found = answer([row["text"] for row in rows])
            for row, label, chance in zip(rows, *found, strict=True):
                row.update(predicted=label, confidence=chance, accepted=True)
            file.write(b"\n".join(map(orjson.dumps, rows)) + b"\n")


def score_parquet(answer, data: str, output: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pq.ParquetFile(data)
    added = {"predicted": pa.string(), "confidence": pa.float64(), "accepted": pa.bool_()}
    schema = pa.schema([*table.schema_arrow, *added.items()])
    with pq.ParquetWriter(output, schema, use_dictionary=False) as file:
        for batch in table.iter_batches(BATCH_ROWS):
            found = answer(batch["text"].to_pylist())
            file.write(pa.record_batch([*batch.columns, *found, [True] * len(batch)], schema))


if __name__ == "__main__":
    import fasttext

    model_file, data_file, output_file = sys.argv[1:]
    score = score_parquet if data_file.endswith(".parquet") else score_json_lines
    score(partial(answers, fasttext.load_model(model_file)), data_file, output_file)
