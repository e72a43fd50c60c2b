"""The base of every query and JSON body that a route takes."""

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    # A misspelt `exact` must not lose pixels, nor a `prefix` that means nothing delete a whole dataset.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
