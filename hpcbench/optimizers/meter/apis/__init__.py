"""The three model APIs, as far as the meter and the checks of a server must understand them. All pure."""

from collections.abc import Mapping

from hpcbench.optimizers.meter.apis.chat import ChatApi
from hpcbench.optimizers.meter.apis.messages import MessagesApi
from hpcbench.optimizers.meter.apis.protocol import Api
from hpcbench.optimizers.meter.apis.reply import CUT_OFF_REASONS, STOP_REASONS, Json, ReplyBuilder, valid_unicode
from hpcbench.optimizers.meter.apis.responses import ResponsesApi
from hpcbench.optimizers.meter.apis.urls import join_url

__all__ = ["APIS", "CUT_OFF_REASONS", "STOP_REASONS", "Api", "Json", "ReplyBuilder", "join_url", "valid_unicode"]

APIS: Mapping[str, Api] = {"chat": ChatApi(), "messages": MessagesApi(), "responses": ResponsesApi()}
