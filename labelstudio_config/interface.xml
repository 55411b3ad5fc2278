<View>
  <RectangleLabels name="label" toName="image" canRotate="false" strokeWidth="2" opacity="0.1">
  </RectangleLabels>
  <Image name="image" value="$image" zoom="true" zoomControl="true" rotateControl="false"
         brightnessControl="true" contrastControl="true" crosshair="true" defaultZoom="fit"
         maxWidth="100%" maxHeight="calc(100vh - 235px)"/>
  <View style="color: #777; font-size: 13px; margin-top: 6px">
    <Header size="6" style="font-weight: normal; font-size: 13px; margin: 0"
            value="Box every object, then Submit (Ctrl+Enter). No objects? Submit it with no boxes. Can't tell? Skip. A few images come without boxes, to test the model."/>
  </View>
</View>
