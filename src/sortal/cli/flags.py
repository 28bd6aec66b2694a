"""Arguments and flags that several commands share."""

from pathlib import Path

from click import Argument

from sortal.cli.command import Flag

MODEL = Argument(["model"], type=Path)
DATA = Argument(["data"], nargs=-1, required=True)

JSON = Flag("as_json --json", "Print one JSON object.")
THREADS = Flag("--threads N", "Threads to use. Default: one for each core.", type=int)
SEED = Flag("--seed N", "Seed for shuffling. Default: 0.", type=int)
BALANCE = Flag("--balance", "Make rare labels count as much as common ones.")
ERRORS = Flag("--errors FILE", "Write a table of the mistakes, with the words that misled.")
REPORT = Flag("--report FILE.html", "Write a page to read or send. It holds samples of the texts.")
RECIPE_FORMS = "a name from `sortal recipes`, a TOML file, or FEATURES:LEARNER such as ngrams:svm"

_COLUMNS = "Columns"
TEXT = Flag(
    "--text COLUMN", "The text, if the wrong column is taken. Repeatable.", _COLUMNS, multiple=True
)
COLUMNS = (
    TEXT,
    Flag("--label COLUMN", "The label. Repeat it for columns of 0 and 1.", _COLUMNS, multiple=True),
    Flag("--label-separator MARK", "What separates several labels in one cell.", _COLUMNS),
)
EXTRA = Flag(
    "--extra COLUMN",
    "Also learn from this category or number, such as the sender. Repeatable. "
    "COLUMN:category keeps digits from being read as a number.",
    _COLUMNS,
    multiple=True,
)
GROUP = Flag("--group COLUMN", "Hold out whole groups, such as customers or threads.", _COLUMNS)
TRAINING_COLUMNS = (
    *COLUMNS,
    EXTRA,
    Flag("--weight COLUMN", "How much each row counts.", _COLUMNS),
    GROUP,
    Flag("--date COLUMN", "Hold out the newest rows, instead of random ones.", _COLUMNS),
)

_PRETRAINED = "Pretrained models"
VECTORS = Flag(
    "--vectors FILE", "Word vectors to try: GloVe, word2vec, fastText or Model2Vec.", _PRETRAINED
)
ENCODER = Flag(
    "--encoder NAME|FOLDER", "A sentence encoder to try. A name is downloaded.", _PRETRAINED
)
PRETRAINED = VECTORS, ENCODER, Flag("--bundle", "Save the encoder inside the model.", _PRETRAINED)

_LARGE = "Large data"
CLUSTER = Flag("--cluster local|ADDRESS", "Share the work among Dask workers.", _LARGE)
LARGE = (
    Flag(
        "--memory SIZE|all",
        "Read the data in parts, to stay under a size such as 2GB. `all` reads it whole.",
        _LARGE,
    ),
    CLUSTER,
)

_FORM = "If a file is misread"
FILE_FORM = (
    Flag("--sheet NAME", "The sheet of a workbook.", _FORM),
    Flag("--encoding NAME", "Such as utf-8 or cp1252.", _FORM),
    Flag("--header/--no-header", "Whether the first row names the columns.", _FORM),
    Flag("--day-first/--month-first", "How to read the date 01/02/2024.", _FORM),
    Flag("--decimal-comma/--decimal-point", "How to read the number 1,234.", _FORM),
)
