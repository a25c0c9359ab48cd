local questions, answers = ...
if not questions.presence then return end
use("presence").renew(questions.presence)
answers.presence = use("presence").standing()
