import pytest
from support import topical

import sortal


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    from finetune.encoders import write_encoder

    return write_encoder(tmp_path_factory.mktemp("Encoder"))


@pytest.fixture(scope="session")
def tuned(encoder):
    from finetune.encoders import recipe_for

    return sortal.train(*topical(500), recipe=recipe_for(encoder), accept_precision=0.8, threads=1)
