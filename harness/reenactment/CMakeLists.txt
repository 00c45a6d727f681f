target_sources(
  ranksim_harness
  PRIVATE actor.cpp
          call_rules.cpp
          paced_communicator.cpp
          reenactment.cpp
          script.cpp
          stand_ins.cpp
          transcriber.cpp
          transcript_json.cpp)
